"""The code and data that every pod gets, found and checked before any pod is made."""
