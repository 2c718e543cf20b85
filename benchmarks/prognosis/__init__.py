"""Prognostic modelling by the broker, beside R on the pooled rows."""
