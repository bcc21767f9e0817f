"""PFGNAS: sites, their coordinator, and the messages between them."""
