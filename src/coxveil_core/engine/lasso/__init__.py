"""The lasso and the elastic net of glmnet, for any model that can sum its derivatives."""
