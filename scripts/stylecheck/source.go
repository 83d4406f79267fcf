package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
)

// checkGo reports headers that assign, and retired words in names, comments and strings.
func checkGo(path, source string) ([]finding, error) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		return nil, fmt.Errorf("parsing a file to check: %w", err)
	}
	if ast.IsGenerated(file) {
		return nil, nil
	}
	var findings []finding
	words := func(node ast.Node, text string) {
		findings = append(findings, checkWords(path, text, positions.Position(node.Pos()).Line)...)
	}
	header := func(statement ast.Stmt) {
		if statement != nil && !declares(statement) {
			findings = append(findings, finding{positions.Position(statement.Pos()).Line, "a header only declares or tests; give this statement a line of its own"})
		}
	}
	// A tag is a stored or served name, which cannot change.
	tags := map[*ast.BasicLit]bool{}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.IfStmt:
			header(node.Init)
		case *ast.SwitchStmt:
			header(node.Init)
		case *ast.TypeSwitchStmt:
			header(node.Init)
		case *ast.Field:
			tags[node.Tag] = true
		case *ast.Ident:
			words(node, node.Name)
		case *ast.BasicLit:
			if !tags[node] {
				words(node, node.Value)
			}
		}
		return true
	})
	for _, group := range file.Comments {
		for _, comment := range group.List {
			words(comment, comment.Text)
		}
	}
	return findings, nil
}

func declares(statement ast.Stmt) bool {
	assignment, assigns := statement.(*ast.AssignStmt)
	return assigns && assignment.Tok == token.DEFINE
}
