"""HTTP. A route reads its options, makes one call to the service, and writes the answer."""
