.PHONY: demo build test e2e test-servers lint

# Builds and tests name the same packages and features, so that nothing is compiled twice.
EVERYTHING = --workspace --features mongodb
BROWSER_TESTS = scripts/need npm_packages chromium -- npm --prefix end2end test

demo:
	scripts/need wasm_target
	cargo run --package ensue-server --bin ensue-demo

build:
	scripts/need wasm_target
	cargo build $(EVERYTHING) --all-targets

# The Rust tests on SQLite, then the browser tests.
test: build
	cargo test $(EVERYTHING)
	$(BROWSER_TESTS)

e2e: build
	$(BROWSER_TESTS)

# The tests that are ignored unless they have a server.
test-servers: build
	scripts/with-servers cargo test $(EVERYTHING) -- --ignored

# The wasm is checked in the folder and profile that server/build.rs uses, to share its compiled macros.
lint:
	scripts/need wasm_target shellcheck npm_packages
	cargo fmt --all --check
	scripts/need shellcheck -- shellcheck --external-sources .ci/run $$(grep -rlE '^#.*(/|[ =])(ba)?sh$$' scripts)
	cargo clippy $(EVERYTHING) --all-targets --locked -- --deny warnings
	cargo clippy --workspace --all-targets -- --deny warnings
	cargo clippy --package ensue-app --features hydrate --target wasm32-unknown-unknown \
		--profile wasm --target-dir "$${CARGO_TARGET_DIR:-target}/wasm-build" -- --deny warnings
	npm --prefix end2end run check
