package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestProjectName(t *testing.T) {
	for folder, want := range map[string]string{
		"hello": "hello", "My Project-2": "my_project_2", "3d.tools_": "d_tools",
		"queue": "ops", "func": "ops", "lambda": "ops", "main": "ops", "build": "ops", "日本": "ops", "/": "ops",
	} {
		require.Equal(t, want, projectName(folder))
	}
}
