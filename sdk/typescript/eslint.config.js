import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

const node = ["AbortController", "AbortSignal", "Buffer", "URL", "process"];

export default defineConfig(
  { ignores: ["dist"] },
  js.configs.recommended,
  { files: ["test/**"], languageOptions: { globals: Object.fromEntries(node.map((name) => [name, "readonly"])) } },
  {
    files: ["src/**/*.ts"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
  },
);
