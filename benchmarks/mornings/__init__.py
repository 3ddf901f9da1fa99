"""What decisions on incidents teach, morning after morning."""
