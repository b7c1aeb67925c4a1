"""The methods for series and panels."""
