# Settings given to make, as in `make fit EPSILON=1`, reach the scripts through the environment.
.PHONY: images up fit plan console audit down reset charts

images up fit plan console audit down reset:
	@docker/stack $@

charts:
	@charts/package dist
