export { TasukiError } from "../../proto/typescript/errors.js";
