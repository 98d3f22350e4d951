.PHONY: demo build test e2e e2e-servers test-servers test-clients bench bench-check chaos chaos-check dist lint lint-clients

# The optional clients to build with. Commands that name the same ones compile nothing twice.
FEATURES =
ALL_FEATURES = kafka,mongodb,mysql,rabbitmq
TARGET = "$${CARGO_TARGET_DIR:-target}"
# These put a build's `ensue` on PATH, where the clients look for it.
WITH_DEBUG = env PATH="$$(cd $(TARGET)/debug && pwd):$$PATH"
WITH_RELEASE = env PATH="$$(cd $(TARGET)/release && pwd):$$PATH"
SHORT_CHAOS = $(WITH_DEBUG) scripts/need postgres python_packages -- ensue-chaos run --events 3000 --rate 300 --limit 10m
WORKSPACE = --workspace --features '$(FEATURES)'
BROWSER_TESTS = scripts/need npm_packages chromium sqlite -- npm --prefix end2end test
# A peer of the benchmarks, which stays outside the workspace.
APALIS = --locked --manifest-path bench/peers/apalis/Cargo.toml --target-dir $(TARGET)

demo:
	scripts/need wasm_target
	cargo run --package ensue-server --bin ensue-demo

build:
	scripts/need wasm_target
	cargo build $(WORKSPACE) --all-targets

# The Rust tests on SQLite, then the browser tests.
test: build
	cargo test $(WORKSPACE)
	$(BROWSER_TESTS)

e2e: build
	$(BROWSER_TESTS)

# The browser tests again, on PostgreSQL and behind nginx.
e2e-servers: build
	scripts/need npm_packages chromium sqlite nginx -- scripts/with-servers --durable-postgres npm --prefix end2end run test-servers

# The tests that are ignored unless they have a server. OPTIONS goes to the test binaries.
test-servers: FEATURES = $(ALL_FEATURES)
test-servers:
	scripts/need wasm_target kafka_build
	scripts/with-servers cargo test $(WORKSPACE) --tests -- --ignored $(OPTIONS)

# The conformance suite, and new projects in Django and Rails that follow the manual. OPTIONS goes to pytest.
test-clients: build
	$(WITH_DEBUG) scripts/need rails sqlite python_packages -- scripts/with-servers --durable-postgres \
		pytest --quiet --numprocesses 3 --dist loadgroup --no-loadscope-reorder clients/frameworks clients/conformance $(OPTIONS)

# docs/performance.md explains DATA and OPTIONS.
bench:
	scripts/need wasm_target
	cargo build --release --bin ensue-bench --bin ensue
	cargo build --release $(APALIS)
	scripts/bench release $(OPTIONS)

# Only that the benchmarks still run, and give the right totals.
bench-check: build
	cargo build $(APALIS)
	scripts/bench debug --tiny --rounds 1

# docs/guarantees.md explains OPTIONS.
chaos:
	scripts/need wasm_target
	cargo build --release --bin ensue-chaos --bin ensue
	$(WITH_RELEASE) scripts/need postgres python_packages -- ensue-chaos run $(OPTIONS)

# A short run on each database, and one that breaks a promise on purpose. Each has a rolling deploy, and on
# PostgreSQL a failover that loses commits.
chaos-check: build
	$(SHORT_CHAOS) --seed 1 --faults 30 --outage 3s
	$(SHORT_CHAOS) --seed 2 --faults 12 --sqlite
	scripts/expect-failure 'Once: BROKEN' $(SHORT_CHAOS) --seed 3 --faults 1 --outage 0s --sabotage

dist:
	scripts/need wasm_target kafka_build
	cargo build --release --locked --bin ensue --features $(ALL_FEATURES)
	scripts/archive $(TARGET)/release/ensue $(TARGET)/dist
	scripts/package $(TARGET)/release/ensue $(TARGET)/dist

# The wasm is checked in the folder and profile that server/build/wasm.rs uses, to share its compiled macros.
# With `--examples`, rustdoc gets the features that clippy had, and checks no dependency again.
lint: lint-clients
	scripts/need wasm_target kafka_build shellcheck npm_packages peer_packages
	cargo fmt --all --check
	cargo fmt --manifest-path bench/peers/apalis/Cargo.toml --check
	scripts/need shellcheck -- shellcheck --external-sources .ci/run $$(grep -rlE '^#.*(/|[ =])(ba)?sh$$' scripts)
	cargo clippy --workspace --features $(ALL_FEATURES) --all-targets --locked -- --deny warnings
	cargo clippy --workspace --all-targets -- --deny warnings
	cargo clippy --package ensue-app --features hydrate --target wasm32-unknown-unknown \
		--profile wasm --target-dir $(TARGET)/wasm-build -- --deny warnings
	cargo clippy $(APALIS) -- --deny warnings
	RUSTDOCFLAGS='--deny warnings' cargo doc --workspace --features $(ALL_FEATURES) --lib --examples --no-deps --document-private-items
	npm --prefix end2end run check

lint-clients:
	scripts/need python_packages -- ruff format --check
	scripts/need python_packages -- ruff check
	scripts/need python_packages -- mypy --strict clients/python/src clients/python/hatch_build.py bench/peers/drain.py bench/chaos/worker.py
	scripts/need rails rubocop -- rubocop --cache false clients
	ruby -e 'load Gem.bin_path("rbs", "rbs")' -- -r bigdecimal -I clients/ruby/sig validate --silent
