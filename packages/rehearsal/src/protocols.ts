/* oxlint-disable no-control-regex -- These are injector formats. */

/** For each kind of dependency, a pattern that matches the bytes of a request and not those of the handshake. */
export const REQUEST_PATTERNS: Readonly<Record<string, RegExp>> = {
  http: /^[A-Z]+ \S+ HTTP\/1/,
  // These two never match, since their requests are recognised as HTTP/2 streams.
  http2: /(?!)/,
  grpc: /(?!)/,
  // A simple query, or an Execute.
  postgres: /^Q|E\0\0\0\t/,
  // COM_QUERY or COM_STMT_EXECUTE.
  mysql: /^...\0[\x03\x17]/s,
  redis: /^\*\d+\r\n\$\d+\r\n(?!(hello|info|auth|select|client|ping)\r)/im,
  mongodb: /^(?!.*(hello|ismaster|saslStart|saslContinue)\0)/is,
  // The dot that ends a mail.
  smtp: /(^|\n)\.\r\n$/,
  // basic.publish.
  rabbitmq: /\0<\0\(/,
  // Produce.
  kafka: /^....\0\0/s,
  'nest-tcp': /^\d+#/,
  nats: /^H?PUB /m,
  // PUBLISH.
  mqtt: /^[0-?]/,
};
