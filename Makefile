PYTHON ?= python$(shell cat .python-version)
QUIX_PYTHON ?= python3.14
BIN := .venv/bin
GENSIM := 4.4.0
KAFKA_JARS := tests/kafka/jars

.PHONY: run word2vec test lint services drill benchmark weights kafka \
	redis-server chromium g++ openssl java mvn

run: .venv/installed
	@$(BIN)/spreadwatch run $(ARGS)

word2vec: wheels .venv/installed
	$(BIN)/pip install --quiet --find-links wheels --editable '.[word2vec]'

test: .venv/installed-dev kafka redis-server chromium openssl
	$(BIN)/pytest --numprocesses 4 --dist worksteal $(ARGS)

lint: .venv/installed-dev node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	node_modules/.bin/eslint spreadwatch
	$(BIN)/mypy
	$(BIN)/lint-imports

services: .venv/installed kafka redis-server
	@$(BIN)/python -m tests.serve

drill: .venv/installed-dev kafka redis-server
	$(BIN)/python -m tests.fault_injection $(ARGS)

benchmark: .venv/installed-dev .venv/quix/installed kafka redis-server
	$(BIN)/python -m benchmarks $(ARGS)

# Rebuilds the shipped weights. DATA is a directory that holds both archives.
weights: .venv/installed-dev
	$(BIN)/spreadwatch train-stance $(DATA)/rumoureval-2019-training.tar.bz2 --out training/stance.safetensors
	$(BIN)/spreadwatch train $(DATA)/pheme-rnr-dataset.tar.bz2 --out training/starter
	$(BIN)/spreadwatch train $(DATA)/pheme-rnr-dataset.tar.bz2 --out training/multilingual \
		--encoder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2

$(BIN)/pip: .python-version
	$(PYTHON) -m venv --clear .venv

# gensim has no wheel for this Python, and the generated C in its source release does not compile.
# Without those files, Cython regenerates them. The release lacks the Cython source of its
# edit-distance search, which nothing here uses, so that module is left empty.
wheels: .python-version | $(BIN)/pip g++
	rm -rf $@ build/gensim*
	$(BIN)/pip download --quiet --no-deps --no-binary gensim --dest build gensim==$(GENSIM)
	tar -xzf build/gensim-$(GENSIM).tar.gz -C build --exclude '*.c' --exclude '*.cpp'
	echo 'FastSS = editdist = None' >build/gensim-$(GENSIM)/gensim/similarities/fastss.pyx
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir build/gensim build/gensim-$(GENSIM)
	mv build/gensim $@
	rm -rf build/gensim*

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing Spreadwatch and its libraries into .venv. This takes a few minutes."
	@$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: wheels .venv/installed
	$(BIN)/pip install --quiet --find-links wheels --editable '.[dev]'
	@touch $@

# A separate environment, since it needs older libraries, and rocksdict has no build for Python 3.15.
.venv/quix/installed: | $(BIN)/pip
	$(QUIX_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet quixstreams==3.28.2
	@touch $@

kafka: $(KAFKA_JARS) java

$(KAFKA_JARS): tests/kafka/pom.xml | java mvn
	rm -rf $@ $@.partial
	mvn --quiet --batch-mode --file $< dependency:copy-dependencies \
		-DoutputDirectory='$(abspath $@).partial'
	mv $@.partial $@

node_modules: package-lock.json
	npm ci --silent
	@touch $@

# Each of these is a command. Its Debian package has the same name, unless PACKAGE says otherwise.
java: PACKAGE = default-jre-headless
mvn: PACKAGE = maven
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# The lock serialises apt under `make --jobs`.
redis-server chromium g++ openssl java mvn:
	@command -v $@ >/dev/null || { \
		command -v apt-get >/dev/null || { echo "Install $@ and put it on PATH." >&2; exit 1; }; \
		flock Makefile $(SUDO) sh -c 'apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
			apt-get install -qq --no-install-recommends $(or $(PACKAGE),$@)'; }
