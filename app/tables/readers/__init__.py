"""A reader for each format. `formats` recognises the bytes and opens the right one."""
