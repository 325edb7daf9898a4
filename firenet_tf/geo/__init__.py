"""The camera model, and the geolocation of image pixels."""
