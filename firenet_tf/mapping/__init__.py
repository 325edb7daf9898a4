"""Map products: perimeters, coverage and change, as polygons on the ground."""
