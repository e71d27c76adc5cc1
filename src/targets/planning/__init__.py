"""From a request to a persistent graph (discovery), and from that to a transient one (the passes)."""
