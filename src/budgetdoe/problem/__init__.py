"""What users declare, its numerical form, and the `Design` that comes back."""
