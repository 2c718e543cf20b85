"""Predictions for new patients from a saved model. They ask the sites nothing."""
