"""What a model is: its options, its encoder, its record, and the document that holds them."""
