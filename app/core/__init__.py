"""The mathematics: arrays in, arrays out. In shapes, n counts rows, d columns and k kept components."""
