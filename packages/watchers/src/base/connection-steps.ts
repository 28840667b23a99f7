export const CONNECTION_WAIT = { seen: 'a wait for a connection' };
export const CONNECTING = { seen: 'the opening of a connection' };
export const CLOSING = { seen: 'the closing of a connection' };
