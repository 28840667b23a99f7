#!/usr/bin/env bash
# Runs the tests again on Nest 11, BullMQ 5 and ioredis 5, in a copy, so that the checkout keeps its own node_modules.
set -euo pipefail
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -a package*.json tsconfig*.json jest.config.ts .npmrc README.md apps docs libs monitoring packages scripts node_modules "$copy"
cd "$copy"

npm install --no-save --ignore-scripts --legacy-peer-deps --loglevel=error \
  @nestjs/{common,core,testing,platform-express,platform-fastify,microservices,websockets,platform-socket.io,swagger,terminus}@11 \
  @nestjs/{graphql,apollo,mercurius}@13 bullmq@5 ioredis@5 prom-client@14
node -e "require('assert').match(require('@nestjs/core/package.json').version, /^11\./)"
# What is left out does not depend on the version of Nest, BullMQ or ioredis.
npm test -- --testPathIgnorePatterns nest-12 watchers/src/sql across-clients/matrix across-clients/differential \
  'protection/src/(postgres|mysql|http|whole-app)' after-outage large-app \
  --testPathPatterns 'packages/(?!core|http|errors|platform|standalone|postgres)|shared-results|reader-left|client-mistakes|apps/shop'
