/* oxlint-disable no-control-regex -- These are wire formats. */

/** By kind of dependency, what is in the bytes that carry a call's work, and not in the handshake before them. */
export const CARRIES_WORK: Readonly<Record<string, RegExp>> = {
  http: /^[A-Z]+ \S+ HTTP\/1/,
  // The work of these two is known by its stream.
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
