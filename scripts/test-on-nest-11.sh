#!/usr/bin/env bash
# Runs the Nest tests again on Nest 11, in a copy, so that the checkout keeps its own node_modules.
set -euo pipefail
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -a package*.json tsconfig*.json jest.config.ts .npmrc apps libs monitoring packages scripts node_modules "$copy"
cd "$copy"

npm install --no-save --ignore-scripts --legacy-peer-deps --loglevel=error \
  @nestjs/{common,core,testing,platform-express,platform-fastify,microservices,websockets,platform-socket.io,swagger,terminus}@11 \
  @nestjs/{graphql,apollo}@13
node -e "require('assert').match(require('@nestjs/core/package.json').version, /^11\./)"
npm test -- --testPathIgnorePatterns nest-12 --testPathPatterns 'packages/(?!core|http|redis|jobs)|apps/shop'
