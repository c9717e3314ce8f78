"""What one caller may ask for, so that the others do not notice."""
