"""Turns what the user asked for into two specs, a Cluster and a Job. It talks to nothing."""
