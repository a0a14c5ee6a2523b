"""An incident's log: its schema, its encoder and decoder, and its redaction."""
