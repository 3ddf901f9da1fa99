"""What an analyst can see and decide. The commands and the console both go through it."""
