"""Running services as long-lived processes."""
