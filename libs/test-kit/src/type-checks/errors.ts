import { defineErrors } from 'nestjs-breakwater';

const Errors = defineErrors({
  ORDER_NOT_FOUND: { status: 404, message: (id: number) => `Order ${id} does not exist` },
  MAIL_DOWN: { status: 503, message: 'Mail is late' },
});

export const code: 'MAIL_DOWN' = Errors.MAIL_DOWN.code;
export const made = [Errors.ORDER_NOT_FOUND(7), Errors.MAIL_DOWN({ cause: new Error('x') })];
// @ts-expect-error The message's argument is typed.
Errors.ORDER_NOT_FOUND('7');
// @ts-expect-error Only declared codes exist.
Errors.ORDER_LOST();
