"""Records as JSON, bare or in a shipper's envelope."""
