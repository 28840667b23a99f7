export { ApiErrors } from './api-errors.decorator.js';
export { addErrorResponses } from './error-responses.js';
