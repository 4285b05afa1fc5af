package ops

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"sort"
	"strings"

	"github.com/weir/weir/runtime/internal/api"
)

// Paging picks a page of a list.
type Paging struct {
	Limit  int    `json:"limit"`  // 0: api.DefaultLimit
	Cursor string `json:"cursor"` // the last page's Next
}

// A place is an item's position in a list's order. A cursor is the place of the last item seen, so paging skips
// nothing when other items come and go.
type place struct {
	Rank     int    `json:"r,omitempty"`
	Name     string `json:"n"`
	Sequence uint64 `json:"s,omitempty"`
}

func (a place) compare(b place) int {
	return cmp.Or(cmp.Compare(a.Rank, b.Rank), strings.Compare(a.Name, b.Name), cmp.Compare(a.Sequence, b.Sequence))
}

func (a place) cursor() string {
	text, _ := json.Marshal(a) // numbers and a string
	return base64.RawURLEncoding.EncodeToString(text)
}

// turn returns the page that p picks of a list sorted by placeOf, and the cursor of the next one, if there is one.
func turn[T any](list []T, placeOf func(T) place, p Paging) (page []T, next string, err error) {
	if p.Cursor != "" {
		var last place
		if text, err := base64.RawURLEncoding.DecodeString(p.Cursor); err != nil || json.Unmarshal(text, &last) != nil {
			return nil, "", fmt.Errorf(`%w: cursor is not the "next" of a page`, ErrInvalid)
		}
		list = list[sort.Search(len(list), func(i int) bool { return placeOf(list[i]).compare(last) > 0 }):]
	}
	if limit := cmp.Or(p.Limit, api.DefaultLimit); len(list) > limit {
		return list[:limit], placeOf(list[limit-1]).cursor(), nil
	}
	return list, "", nil
}
