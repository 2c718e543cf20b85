# Settings given to make, as in `make fit EPSILON=1`, reach the scripts through the environment.
.PHONY: images up fit audit down reset charts

images: ## Build the container images
up: ## Start the example federation under Docker Compose
fit: ## Run a private fit against it
audit: ## Export and verify its ledgers and decryption logs
down: ## Stop it, keeping ledgers and keys
reset: ## Stop it and, after asking, delete ledgers and keys

images up fit audit down reset:
	@docker/stack $@

charts: ## Package the Helm charts into dist/
	@charts/package dist
