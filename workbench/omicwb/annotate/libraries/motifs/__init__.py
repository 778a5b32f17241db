"""Find patterns, generalised profiles and coiled coils, none of which has an E-value."""
