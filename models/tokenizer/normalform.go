package tokenizer

import "golang.org/x/text/unicode/norm"

func normalForm(form norm.Form) normalizer { return form.String }
