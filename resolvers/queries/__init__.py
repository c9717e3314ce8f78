"""How each field is answered: one module for each noun of the schema."""
