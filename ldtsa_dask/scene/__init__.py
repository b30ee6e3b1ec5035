"""What a valid scene is: its bands, its source and its form as an xarray object."""
