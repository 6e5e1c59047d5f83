"""Generated scenes. A `Scene` describes one, `geometry` places its objects, and `render` paints them."""
