package allocator

import (
	"hash/crc32"
	"math/big"
	"net/netip"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// pool knows who holds which address or port, as seen by one Service.
type pool[T comparable] struct {
	holders map[T]string
	own     sets.Set[T]
	salt    string
}

func newPool[T comparable](salt string) *pool[T] {
	return &pool[T]{holders: map[T]string{}, own: sets.New[T](), salt: salt}
}

func (p *pool[T]) hold(value T, holder string, own bool) {
	if own {
		p.own.Insert(value)
	} else {
		p.holders[value] = holder
	}
}

// reserve takes a value that the user named, or says what is wrong with it.
func (p *pool[T]) reserve(value T, inRange bool, span string) (complaint string) {
	const remedy = "; choose another, or leave it out to get a free one"
	switch holder, held := p.holders[value]; {
	case p.own.Has(value):
	case !inRange:
		return "is not a usable value of the range " + span + remedy
	case held:
		return "is already allocated to Service " + holder + remedy
	}
	p.own.Insert(value)
	return ""
}

// choose takes a free one of size values. The first few are reserved for users to name, and go last.
// The search starts at a place that depends on the Service, so that a value just freed, which clients
// may still be using, is unlikely to go to the next Service.
func (p *pool[T]) choose(service *v1.Service, size, reserved int, valueAt func(int) T) (value T, found bool) {
	start := int(crc32.ChecksumIEEE([]byte(p.salt+service.Namespace+"/"+service.Name)) >> 2)
	for _, band := range []struct{ first, size int }{{reserved, size - reserved}, {0, reserved}} {
		for i := range band.size {
			candidate := valueAt(band.first + (start+i)%band.size)
			if _, held := p.holders[candidate]; !held && !p.own.Has(candidate) {
				p.own.Insert(candidate)
				return candidate, true
			}
		}
	}
	return value, false
}

// offset returns the address that lies count blocks of hostBits bits after base.
func offset(base netip.Addr, count, hostBits int) netip.Addr {
	bytes := base.AsSlice()
	distance := new(big.Int).Lsh(big.NewInt(int64(count)), uint(hostBits))
	address, _ := netip.AddrFromSlice(distance.Add(distance, new(big.Int).SetBytes(bytes)).FillBytes(bytes))
	return address
}
