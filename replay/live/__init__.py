"""Live feeds, whose events are forwarded as they arrive: standard input and Jetstream."""
