"""The router: from a request to a call, and from a result or an error to a response."""
