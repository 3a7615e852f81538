// Prompt files as people save them: lines of text, JSON Lines, a JSON array, or CSV.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lens/spec/config.h"
#include "lens/text/bpe.h"

namespace rd::lens {

struct Prompt {
  std::string place;                // "prompts.txt, line 3"
  std::optional<std::string> text;  // absent when the file gave ids
  Tokens tokens;
};

// `name` is for messages, and its extension helps to tell the format. Throws InputError, naming
// the line, and if there is no prompt.
std::vector<Prompt> parse_prompts(std::string_view bytes, const std::string& name);
std::vector<Prompt> read_prompts(const std::filesystem::path& path);

// Fills in each prompt's tokens, at most `longest`. The tokenizer is read only if there is text.
void tokenize_prompts(std::vector<Prompt>& prompts, const std::filesystem::path& model_folder,
                      const ModelConfig& config, int64_t longest);

// Throws InputError, naming `place`, unless the model can take these tokens.
void check_tokens(const Tokens& tokens, const ModelConfig& config, const std::string& place);

}  // namespace rd::lens
