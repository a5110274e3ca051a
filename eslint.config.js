import js from "@eslint/js";

// Listed one by one, so that a forgotten import or variable is not taken for `name`, `event`, `history` or the like.
const BROWSER_GLOBALS = `addEventListener Blob clearTimeout document Event fetch getSelection location Option Range
  reportError Response setInterval setTimeout structuredClone TextEncoder URL window`.split(/\s+/);

// review/page.py joins the modules into one by dropping their imports, which is only right for plain named imports.
const NOT_JOINABLE = [
  "ImportDefaultSpecifier",
  "ImportNamespaceSpecifier",
  "ImportExpression",
  "ImportDeclaration[specifiers.length=0]",
  "ImportDeclaration[source.value!=/^\\.\\W\\w+\\.js$/]",
  "ExportDefaultDeclaration",
  "ExportAllDeclaration",
  "ExportSpecifier",
];
const NOT_JOINABLE_MESSAGE = 'Use only `export` before a declaration, and `import { name } from "./module.js"`.';

// A selector cannot compare two names, so `import { a as b }` needs a rule of its own.
const noRenamedImports = {
  create: (context) => ({
    ImportSpecifier(node) {
      if (node.imported.name !== node.local.name) context.report({ node, message: NOT_JOINABLE_MESSAGE });
    },
  }),
};

export default [
  js.configs.recommended,
  {
    languageOptions: {
      ecmaVersion: 2022,
      globals: Object.fromEntries(BROWSER_GLOBALS.map((name) => [name, "readonly"])),
    },
    plugins: { local: { rules: { "no-renamed-imports": noRenamedImports } } },
    rules: {
      "local/no-renamed-imports": "error",
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-sequences": ["error", { allowInParentheses: false }],
      "no-unused-expressions": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "A note's text may only enter the page as text nodes.",
        })),
      ],
      "no-restricted-syntax": [
        "error",
        ...NOT_JOINABLE.map((selector) => ({ selector, message: NOT_JOINABLE_MESSAGE })),
      ],
    },
  },
];
