/** The context of every line that the library logs. */
export const LOG_CONTEXT = 'Breakwater';
