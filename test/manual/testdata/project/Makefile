dist/app: src/main.c
	@mkdir -p dist
	cp src/main.c dist/app

test: dist/app
	cmp src/main.c dist/app
