"""All code that communicates with the Kafka broker."""
