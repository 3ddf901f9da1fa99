# The --listen address of each daemon.
- targets: ["127.0.0.1:9477"]
