"""One file for each kind of behaviour. A detector sees every record and gives signs. It claims and ranks nothing."""
