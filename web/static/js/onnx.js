// Syntax colours for ONNX's text syntax.

import * as cm from "../vendor/codemirror.js";

// The first match wins.
const TOKENS = [
  [/^#.*/, "comment"],
  [/^"[^"]*"/, "string"],
  [/^(ir_version|opset_import|producer_name|domain)\b|^=>/, "keyword"],
  [/^(bool|double|b?float(16)?|u?int\d+)\b/, "meta"],
  [/^[A-Za-z_][\w.]*(?=\s*[(<])/, "variableName.function"],
  [/^\d[\d.]*(e[-+]?\d+)?\b/, "number"],
  [/^\w+/, null],
];

export const isOnnx = (text) => /^\s*<\s*\w+\s*:|\)\s*=>\s*\(/m.test(text) && !/^\s*@\w/m.test(text);

export const onnxLanguage = cm.StreamLanguage.define({
  token(stream) {
    const found = TOKENS.find(([pattern]) => stream.match(pattern));
    if (!found) stream.next();
    return found?.[1] ?? null;
  },
  languageData: { commentTokens: { line: "#" } },
});
