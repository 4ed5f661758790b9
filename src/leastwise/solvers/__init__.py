"""The numerical methods. Arrays go in and a record comes out: no names, no printing."""
