# Settings given to make, as in `make fit EPSILON=1`, reach the scripts through the environment.
.PHONY: images up fit audit down reset charts

images up fit audit down reset:
	@docker/stack $@

charts:
	@charts/package dist
